<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS's default shared-memory segment is far smaller than one raw frame. This adds no
     network transport, so ROS_AUTOMATIC_DISCOVERY_RANGE keeps its meaning. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_frames</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="crossview" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_frames</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
