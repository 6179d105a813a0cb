# Latched by each run of the node. A new `id` means that requests sent before it may never be answered.

string id                 # random, and the same for as long as the process lives
float64 default_deadline  # seconds after arrival at which a service or topic request with no deadline ends; 0 is none
