# What became of a request as a whole. HANDLED does not mean converged: check each problem's status.

uint8 HANDLED=1      # the rest of the reply is valid
uint8 INVALID=2      # the request is malformed or past a limit; sending it again will not help
uint8 BUSY=3         # the queue is full; send it again later
uint8 UNAVAILABLE=4  # the node is not active, or has no robot description yet
uint8 FAILED=5       # the backend or the disk failed

uint8 code          # one of the above
string error        # unless HANDLED, the item and the cause
float64 queue_time  # seconds from arrival until work on it began
float64 solve_time  # seconds of work
