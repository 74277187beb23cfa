# The agent needs its plan, the devices in its campaign file, and sva_inspect, which only reads.
# Add any plan that the campaign file names under [plan] or [[allowed_plans]].
user_groups:
  root:
    allowed_plans: [null]
    allowed_devices: [null]
    allowed_functions: [sva_inspect]
  primary:
    allowed_plans: [sva_measure, count, list_scan, scan]
    allowed_devices: [null]
    allowed_functions: [sva_inspect]
