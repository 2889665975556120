"""Memory systems, which write memories from a dialogue or a match and retrieve some."""
