# A throw-away root, for the samples alone. For real hardware write "roots: amd".
snp:
  roots: case-root.pem
  policy:
    measurements: [746865206c61756e6368206d6561737572656d656e74206f6620616e63686f726427732073616d706c65206775657374]
broker_keys: [0fGNlJcYNQac3trU3oOVbrQwG_DiQqD8sLZNrUGJrJQ]
wcm:
  weights: sha256:0c374084d58c2c2fffe415ae1eaff1b6a6af0922ffed2318292dc919cdb75268
  max_stop_delay: 5s
  time_floor: sound
  stop_floor: adapter
