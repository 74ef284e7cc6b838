"""Run the store's member with segments that name no protocol.

A leader's snapshot leaves the protocol out. A restored leader refuses to remount a segment
that names one, and then drops every key that is only on disk as soon as any member leaves.
"""

import asyncio

from mooncake import mooncake_store_service as service  # type: ignore[import-not-found]

# The store mounts a multiple of this. It would round up, past the Pod's memory.
SLAB = 16 << 20


class Member(service.MooncakeStoreService):  # type: ignore[misc]
    async def start_store_service(self, *args: object, **kwargs: object) -> bool:
        size, self.config.global_segment_size = self.config.global_segment_size, 0
        if not await super().start_store_service(*args, **kwargs):
            return False
        mounted = self.store.allocate_and_mount_segment(max(size // SLAB, 1) * SLAB, "", "")
        if mounted["ret"] != 0:
            raise SystemExit(f"mounting {size} bytes failed with code {mounted['ret']}")
        return True


if hasattr(service.MooncakeDistributedStore, "allocate_and_mount_segment"):
    service.MooncakeStoreService = Member
asyncio.run(service.main())
