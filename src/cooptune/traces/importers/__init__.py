"""Reading other people's traces, in the formats and columns that they were saved in."""
