# The `reciprocal` recipe at the size of Mistral-7B, with the paper's training values.
# To have a served model write the reasoning in place of the script:
#   --set generate.teacher=NAME --set generate.teacher.base_url=URL --set 'generate.advice=TEXT'
model: mistralai/Mistral-7B-Instruct-v0.1
generate:
  teacher: reciprocal
  count: 4000
train:
  epochs: 1
  check_every: 60
eval:
  opponent: [self, always-defect, lapse-once]
  history: [2, 80]
  max_new_tokens: 512
