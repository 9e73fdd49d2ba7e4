UPDATE detl.person SET key = heir._key, occurrence = heir._occurrence
FROM pg_temp.heirs AS heir
WHERE person.partner = {partner} AND person.own_id = heir._id
