# The first profile that matches a file's GGUF metadata applies. `name` and `template` are regular expressions.
# `sampling` has GGUF's general.sampling keys, and yields to those that the file sets itself.
# `chatTemplate` names a file in templates/. It replaces only a template that renders no tool_calls.
- match: {architecture: smollm3, template: 'Reasoning Mode'}
  sampling: {temp: 0.6, top_p: 0.95}
  chatTemplate: smollm3.jinja
  markers: ['<tools>', '</tools>']
  # It writes a second call before it has the result of the first, with invented arguments.
  parallelCalls: false
  # After its first answer it describes calls and does not make them. Set on the tuning half of bench/eval.
  minCallLogOdds: 9

- match: {architecture: llama, name: '(?i)smollm2.1\.7b.instruct', template: 'im_start'}
  chatTemplate: smollm2-1.7b.jinja

- match: {architecture: qwen3}
  sampling: {temp: 0.7, top_p: 0.8, top_k: 20, min_p: 0}

- match: {name: '(?i)minicpm.?5'}
  sampling: {min_p: 0}
