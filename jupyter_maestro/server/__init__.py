"""The Jupyter server extension. Its handlers load the core on the first request, to keep the server's start quick."""
