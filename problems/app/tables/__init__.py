"""Tables as people save them, and how they become features."""
