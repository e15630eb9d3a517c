"""The informers, the writes that go through them, and keeping the scheduler in step with them."""
