"""What to train and which arms to play. A recipe has one adapter, and a study any number."""
