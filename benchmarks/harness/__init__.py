"""What every suite shares: `bench` (its setting), `timing`, `results` and `report`.

Nothing is imported here, since `timing` also runs in peers' own environments.
"""
