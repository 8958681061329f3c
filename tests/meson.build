criterion = dependency('criterion')
is_sanitized = get_option('b_sanitize') != 'none'

# Assertions expand to so much code that optimizing it would take as long as building the product.
test_options = ['optimization=0']

subdir('support')
subdir('programs')
subdir('rigs/ptgen')
subdir('rigs/varlink-client')
subdir('unit')
subdir('system')
subdir('bench')

# The sanitizers would see nothing new with the other libipt, and are too slow for the guest.
if not is_sanitized
  subdir('rigs/libipt')
  subdir('guest')
endif
