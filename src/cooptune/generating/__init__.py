"""Writing traces without playing: varied situations, and a teacher that answers them."""
