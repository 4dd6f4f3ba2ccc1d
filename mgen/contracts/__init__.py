"""What the loop and its plugins say to each other."""
