won-by.import: extra
