"""The tools, and the gate that every call to one passes."""
