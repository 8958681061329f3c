probed = [
  executable('caller', 'caller.c', include_directories: top, override_options: program_options),
  shared_module('sites', 'sites.S', override_options: program_options),
]

# With no code that runs at unloading, these can be rewritten while they are mapped.
foreach edition : ['1', '2']
  probed += shared_module(
    'answer-' + edition,
    'answer.S',
    c_args: '-DEDITION=' + edition,
    link_args: '-nostdlib',
    override_options: program_options,
  )
endforeach
