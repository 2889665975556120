# Does a gain reach games that are stories with a state and talk? They have no labels to swap, so
# the story and the scale vary, and each has a scripted exploiter.
games:
  - commons
  - commons-small
  - commons-large
  - commons-newcomer
  - split
  - split-large
  - split-grabber
max_new_tokens: 512
