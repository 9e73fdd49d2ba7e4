options: [notes]
