# Programs to be traced. They are built the same in every configuration, and never sanitized.
program_options = ['b_sanitize=none', 'optimization=2', 'debug=true']
