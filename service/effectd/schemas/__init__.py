"""The shapes of requests and answers, shared by the API, the client and the workers."""
