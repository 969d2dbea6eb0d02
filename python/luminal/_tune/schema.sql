-- The tuning database. lib/Search/Tuning/Database.cpp reads `choices`.
PRAGMA application_id = 0x4C554D54; -- "LUMT"
PRAGMA user_version = 1;

-- jobs.Result explains the columns.
CREATE TABLE results (
  compiler TEXT NOT NULL,
  chip TEXT NOT NULL,
  multiprocessors INTEGER NOT NULL,
  kernel TEXT NOT NULL,
  recipe TEXT NOT NULL,
  device TEXT NOT NULL,
  measured INTEGER NOT NULL CHECK (measured = (device != 'emulator')),
  outcome TEXT NOT NULL,
  location TEXT NOT NULL,
  description TEXT NOT NULL,
  modelled_cycles REAL NOT NULL,
  baseline TEXT NOT NULL,
  baseline_microseconds REAL,
  microseconds REAL,
  noise REAL,
  detail TEXT NOT NULL,
  PRIMARY KEY (compiler, chip, kernel, multiprocessors, recipe, device),
  CHECK (outcome != 'right' OR (coalesce(microseconds, 0) > 0 AND noise IS NOT NULL))
) WITHOUT ROWID;

-- What failed anywhere. Time that ran out on the emulator says nothing against a recipe.
CREATE INDEX failures ON results (compiler, chip, kernel, recipe)
WHERE outcome IN ('wrong', 'faulted') OR (outcome = 'hung' AND measured);
CREATE VIEW dropped AS
SELECT compiler, chip, kernel, recipe FROM results INDEXED BY failures
WHERE outcome IN ('wrong', 'faulted') OR (outcome = 'hung' AND measured);

CREATE VIEW judged AS
SELECT *,
  EXISTS (SELECT 1 FROM dropped d WHERE (d.compiler, d.chip, d.kernel, d.recipe) =
    (r.compiler, r.chip, r.kernel, r.recipe)) AS is_dropped,
  EXISTS (SELECT 1 FROM dropped d WHERE (d.compiler, d.chip, d.kernel, d.recipe) =
    (r.compiler, r.chip, r.kernel, r.baseline)) AS baseline_is_dropped
FROM results r;

CREATE VIEW choices AS
WITH timed AS (
  SELECT *, max(measured) OVER (PARTITION BY compiler, chip, multiprocessors, kernel) AS has_card
  FROM judged WHERE outcome = 'right'
),
-- One measurement puts all of a kernel's estimates aside. Each row gets the number of card models
-- that timed its kernel.
trusted AS (
  SELECT *,
    dense_rank() OVER (PARTITION BY compiler, chip, multiprocessors, kernel ORDER BY device) +
    dense_rank() OVER (PARTITION BY compiler, chip, multiprocessors, kernel ORDER BY device DESC) -
    1 AS devices
  FROM timed WHERE measured = has_card
),
-- The model's choice, and what beat it on every card by three standard errors and by 2%.
winners AS (
  SELECT compiler, chip, multiprocessors, kernel, recipe, measured, location, description,
    avg(microseconds) AS microseconds,
    max(microseconds / coalesce(baseline_microseconds, microseconds)) AS ratio
  FROM trusted
  WHERE NOT is_dropped AND (
    recipe = baseline OR baseline_microseconds IS NULL OR baseline_is_dropped OR
    baseline_microseconds - microseconds > max(3 * noise, 0.02 * baseline_microseconds))
  GROUP BY compiler, chip, multiprocessors, kernel, recipe
  HAVING count(*) = max(devices)
)
SELECT compiler, chip, multiprocessors, kernel, recipe, measured, location, description,
  microseconds, ratio
FROM (
  SELECT *, row_number() OVER (
    PARTITION BY compiler, chip, multiprocessors, kernel ORDER BY ratio, microseconds, recipe
  ) AS place FROM winners
)
WHERE place = 1;
