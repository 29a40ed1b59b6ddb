"""ROS 2 nodes: one thin shell around each stage of the core."""
