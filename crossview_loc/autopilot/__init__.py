"""What autopilots take and give, free of ROS."""
