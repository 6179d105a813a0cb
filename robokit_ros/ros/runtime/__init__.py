"""What carries any request: endpoints, queues, parameters and diagnostics."""
