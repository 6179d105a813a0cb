"""What each request does. Handlers take and give the plain records of `requests`, and know no message."""
