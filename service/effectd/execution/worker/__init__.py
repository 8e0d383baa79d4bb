"""What runs in a worker process. The web process never imports this."""
