options: []
