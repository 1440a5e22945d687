# Recorded by --eval-record. Once edited, this file is never overwritten.
version: 2
recorded:
  model: claude-sonnet-5-6
  at: '2027-01-04T17:13:40.372Z'
  digest: 674e1d66200aa841
with-1:
- text: ZORB
- for: judge rubric=e2d0be65741a evidence=52c40999d2c7 vote 1
  text: |-
    It fits.
    PASS
- for: judge rubric=e2d0be65741a evidence=52c40999d2c7 vote 2
  text: |-
    It fits.
    PASS
without-1:
- text: ZORB
- for: judge rubric=e2d0be65741a evidence=52c40999d2c7 vote 1
  text: |-
    It fits.
    PASS
- for: judge rubric=e2d0be65741a evidence=52c40999d2c7 vote 2
  text: |-
    It fits.
    PASS
