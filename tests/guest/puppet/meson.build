puppet_sources = files('generate.c', 'main.c', 'rehearsal.c', 'scene.c')

# Static and at a fixed address, so that streams made on the host fit the process in the guest.
puppet = executable(
  'puppet',
  puppet_sources,
  c_args: ['-DACT=static_act', '-DPUPPET_STATIC', '-fno-sanitize=all'],
  link_args: ['-static', '-no-pie', '-fno-sanitize=all'],
  pie: false,
  include_directories: top,
  override_options: program_options,
)
dynamic_puppet = executable(
  'dynamic-puppet',
  puppet_sources,
  c_args: '-DACT=dynamic_act',
  include_directories: top,
  override_options: program_options,
)
scene_library = shared_module(
  'scene',
  'scene.c',
  c_args: '-DACT=library_act',
  include_directories: top,
  override_options: program_options,
)
