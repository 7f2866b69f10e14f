won-by.profile: a
