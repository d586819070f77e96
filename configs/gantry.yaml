# yaml-language-server: $schema=gantry.schema.json
# Gantry's settings. After an edit, run:  gantry check --config THIS_FILE
# For an editor to complete the keys, put gantry.schema.json beside this file; `gantry schema` prints it.
#
# Every value that is set here is the default, apart from the example camera's name and url.
# A key that is commented out shows an example. Relative paths start from this file's folder.
# Put a password in single quotes, or in a file, which is looked for in systemd's credentials first.

# The name of this box in MQTT topics, required with mqtt. Give a replacement box the same one.
# node: line3

# Where Gantry keeps what it must remember. The user that runs it must be able to write here.
state_dir: /var/lib/gantry

models:
  # Filled by `gantry model add`. By default it is the folder "models" in state_dir.
  # repository: /srv/models
  # auto takes the fastest that works here. tensorrt, cuda or cpu insists on one.
  engine: auto
  # poll takes up a new version while the cameras run; explicit does so when the API asks.
  control: none
  # Models written as a Triton model.py run only if this names an interpreter that has NumPy.
  # python: /usr/bin/python3

# Each is host:port, or off. An address beyond loopback needs tokens, or "open: true" to let anyone in.
server:
  http: 127.0.0.1:8000     # the console, and KServe v2
  grpc: 127.0.0.1:8001     # KServe v2
  metrics: 127.0.0.1:8002  # Prometheus, at /metrics
  # With tokens, every port asks for one. `gantry token` makes them. The roles are view and administer.
  # tokens:
  #   - {name: scada, role: view, token_file: scada.token}
  # hosts: [vision.plant.example]  # without tokens: names for this box, beyond its own and its addresses
  # tls: {cert_file: box.pem, key_file: box.key}  # add client_ca_file to ask clients for a certificate

# Without this section nothing is published.
# mqtt:
#   url: mqtts://broker.example:8883  # tcp:// for no TLS; a list is tried in order
#   prefix: gantry/line3              # by default gantry/<node>
#   client_id: gantry-line3           # by default gantry-<node>
#   username: gantry
#   password_file: mqtt.password      # or password: 'in single quotes'
#   detections: true                  # false leaves only state and events
#   tls:
#     ca: plant-ca.pem                # by default the system's authorities
#     cert: box.pem                   # only for a broker that asks for a client certificate
#     key: box.key
#   commands:                         # without this, commands from the broker are refused
#     token_file: command.token
#   sparkplug:                        # Sparkplug B, beside the JSON
#     group: plant1
#     primary_host: scada1            # keep events until this host is online
#     commands: false                 # true lets the host reset totals and accept a view

# Read-only Modbus TCP, of all that has a modbus_address. `gantry tags` lists the registers.
# modbus:
#   listen: 0.0.0.0:5020
#   allow: [192.0.2.5, 198.51.100.0/24]  # the clients; needed beyond loopback

# Events wait here for the broker. Past this size the oldest go.
# store: {max_size: 256MB}

# When each line's since_reset is cleared.
# shifts: {times: ["06:00", "14:00", "22:00"], time_zone: Europe/Berlin}

# Limits on snapshots and clips, and how their readers reach this box's HTTP port.
# evidence: {max_size: 2GB, max_age: 30d, url: "http://box3.example:8000"}

# Any camera key but name. A camera's own value replaces the one here.
camera_defaults:
  model: yolov8s       # or a list; yolov8s:2 pins a version
  fps: 5               # the most frames analysed each second; 0 for every frame
  transport: tcp       # for RTSP: tcp or udp
  color_range: auto    # full or limited, for a camera whose video states the wrong one
  picture_timeout: 4s  # after this long with no picture, the camera is offline and is connected anew
  checks: {frozen: bad, covered: bad, dark: bad, blurred: bad, moved: bad}  # or warn, or off
  priority: normal     # under overload, low is shed first and high last
  motion_gate: false   # true skips the models on a picture that has not changed
  # max_frame_age: 2s    # a frame that has waited longer is dropped
  # max_result_age: 10s  # an older result is stale; by default 5s, or more at a low fps

cameras:
  - name: dock         # its identity in topics
    url: rtsp://127.0.0.1:8554/cam  # or http:// for MJPEG or a still picture, or a video file, which plays in a loop
    # title: Loading dock 1
    # username: viewer
    # password_file: dock.password
    # For https:// and rtsps://, one of ca_file, fingerprint and skip_verify says which certificate to trust.
    # classes: [person, truck]  # by default all that the model knows
    # confidence: 0.4           # by default the model's, 0.25; or by label: {person: 0.5, truck: 0.3}
    # iou: 0.5                  # by default the model's, 0.45
    # modbus_address: 100
    # evidence: {events: [line_crossed, rule_raised], snapshot: true, clip: true}
    # Points are [x, y] in fractions of the picture, from its top left corner.
    # zones:
    #   - {name: bay, polygon: [[0.1, 0.5], [0.6, 0.5], [0.6, 1], [0.1, 1]], off_delay: 2s, modbus_address: 120}
    # lines:                    # facing from "from" to "to", left to right is "in"
    #   - {name: gate, from: [0.5, 1], to: [0.5, 0], classes: [truck], modbus_address: 140}
    # masks:                    # what stands here is ignored
    #   - {polygon: [[0, 0], [1, 0], [1, 0.1], [0, 0.1]]}
    # rules:
    #   - {name: near_miss, together: [person, truck], zone: bay, on_delay: 1s}
