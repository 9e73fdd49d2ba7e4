SELECT {key} FROM {rows} WHERE {among} GROUP BY {key} HAVING min(_record) <> max(_record) OR count(_gone) > 0
