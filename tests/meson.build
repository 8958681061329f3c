criterion = dependency('criterion')
