criterion = dependency('criterion')
subdir('rigs/ptgen')
