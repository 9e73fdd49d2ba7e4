-- Brings some cohorts' lists in line with the rows that were found, and notes who enters and leaves.
-- A person stands where their best row does: the one that fails the fewest rules, and those as late as can be.
WITH present AS (
    SELECT * FROM {found} AS t
    WHERE cohort = ANY (%(ids)s) AND {among} AND person_id IN (SELECT person_id FROM {person})
), new AS (
    SELECT DISTINCT ON (cohort, person_id) cohort, person_id, fails, first IS NOT NULL AS is_member
    FROM present ORDER BY cohort, person_id, first IS NULL, cardinality(fails), fails DESC
), old AS (
    SELECT * FROM detl.cohort_person AS t WHERE cohort = ANY (%(ids)s) AND {among}
), differing AS (
    SELECT cohort, person_id, new.fails, old.fails AS failed,
           coalesce(new.is_member, false) AS is_member, coalesce(old.is_member, false) AS was_member,
           NOT EXISTS (SELECT FROM {person} AS p WHERE p.person_id = coalesce(new.person_id, old.person_id)) AS is_gone,
           coalesce(touched.run, (SELECT max(id) FROM detl.run WHERE published_at IS NOT NULL AND {is_real})) AS run
    FROM new FULL JOIN old USING (cohort, person_id)
    LEFT JOIN (
        SELECT person_id, max(run) AS run FROM detl.touched_person WHERE run = ANY (%(runs)s::bigint[]) GROUP BY 1
    ) AS touched USING (person_id)
    WHERE (new.fails, new.is_member) IS DISTINCT FROM (old.fails, old.is_member)
), moved AS (
    INSERT INTO detl.cohort_move (cohort, person_id, has_entered, run, criterion)
    SELECT cohort, CASE WHEN NOT is_gone THEN person_id END, is_member, run, CASE
        WHEN is_gone THEN 'no longer in the CDM'
        WHEN %(cause)s::text IS NOT NULL THEN %(cause)s::text
        WHEN deciding = '{{}}' THEN 'the exit criteria'
        ELSE CASE WHEN is_member THEN 'meets ' ELSE 'fails ' END || coalesce(
            (SELECT string_agg('"' || (rules ->> (n - 1)) || '"', ', ' ORDER BY n) FROM unnest(deciding) AS n),
            'the entry criteria'
        )
    END
    FROM differing
    JOIN (SELECT id AS cohort, compiled -> 'rules' AS rules FROM detl.cohort OFFSET 0) AS c USING (cohort),
    LATERAL (SELECT CASE WHEN is_member THEN failed ELSE fails END) AS d (deciding)
    WHERE is_member <> was_member
), forgotten AS (
    UPDATE detl.cohort_move AS t SET person_id = NULL
    WHERE cohort = ANY (%(ids)s) AND {among} AND person_id IS NOT NULL
      AND NOT EXISTS (SELECT FROM {person} AS p WHERE p.person_id = t.person_id)
), dropped AS (
    DELETE FROM detl.cohort_person AS t USING differing AS d
    WHERE (t.cohort, t.person_id) = (d.cohort, d.person_id) AND d.fails IS NULL
), kept AS (
    INSERT INTO detl.cohort_person
    SELECT cohort, person_id, fails, is_member, CASE WHEN is_member THEN run END, CASE WHEN is_member THEN now() END
    FROM differing WHERE fails IS NOT NULL
    ON CONFLICT (person_id, cohort) DO UPDATE SET (fails, is_member, entered_run, entered_at) =
        (excluded.fails, excluded.is_member, excluded.entered_run, excluded.entered_at)
), times AS (
    -- A person's times in a cohort do not overlap.
    SELECT cohort, person_id, lower(span)::date AS first, upper(span)::date AS last
    FROM (
        SELECT cohort, person_id, unnest(range_agg(tsrange(first, last, '[]'))) AS span
        FROM present WHERE first IS NOT NULL GROUP BY cohort, person_id
    ) AS spans
), changed AS (
    SELECT cohort, person_id, first, last, t.tid, times.cohort IS NULL AS is_outdated
    FROM times FULL JOIN (
        SELECT * FROM (SELECT ctid, * FROM {members}) AS t (tid, cohort, person_id, first, last)
        WHERE cohort = ANY (%(ids)s) AND {among}
    ) AS t USING (cohort, person_id, first, last)
    WHERE t.tid IS NULL OR times.cohort IS NULL
), ended AS (
    DELETE FROM {members} WHERE ctid = ANY (ARRAY(SELECT tid FROM changed WHERE is_outdated))
)
INSERT INTO {members} SELECT cohort, person_id, first, last FROM changed WHERE NOT is_outdated
