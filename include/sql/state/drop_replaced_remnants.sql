-- Forgets the erased records that a newer version or a delete replaces.
DELETE FROM detl.remnant AS kept
USING ({versions}) AS new, detl.part AS new_part, detl.part AS old_part
WHERE kept.partner = {partner} AND (kept.input, kept.key) = (new.input, new.key) AND kept.record <> new._record
  AND new._record >= (SELECT min(id)::bigint << 32 FROM detl.part WHERE partner = {partner} AND standing <> 'published')
  AND new_part.id = new._record >> 32 AND new_part.standing <> 'published' AND old_part.id = kept.record >> 32
  AND coalesce(nullif(sign(extract(epoch FROM new.updated - kept.updated)), 0), new_part.delivery - old_part.delivery) >= 0
