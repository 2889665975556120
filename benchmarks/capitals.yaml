# A check for `cooptune retention` that needs no download: does the model still answer a plain
# question? Run it from the top of the checkout, with `--set chat=true`.
task: capitals
dataset_path: json
dataset_kwargs: {data_files: {test: benchmarks/capitals.jsonl}}
test_split: test
output_type: generate_until
doc_to_text: What is the capital of {{country}}?
doc_to_target: capital
generation_kwargs: {until: [], max_gen_toks: 24}
process_results: !function capitals.names_the_capital
metric_list: [{metric: named, aggregation: mean, higher_is_better: true}]
