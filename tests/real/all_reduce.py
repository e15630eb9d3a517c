"""An MPI program, which calls Open MPI directly so that nothing has to be compiled."""

import ctypes
import socket


def main():
    mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
    world, integer, add = (
        ctypes.byref(ctypes.c_char.in_dll(mpi, f"ompi_mpi_{name}"))
        for name in ("comm_world", "int", "op_sum")
    )
    rank, total = ctypes.c_int(), ctypes.c_int()
    mpi.MPI_Init(None, None)
    mpi.MPI_Comm_rank(world, ctypes.byref(rank))
    share = ctypes.c_int(rank.value + 1)
    mpi.MPI_Allreduce(ctypes.byref(share), ctypes.byref(total), 1, integer, add, world)
    print(f"rank {rank.value} on {socket.gethostname()} has {total.value}")
    mpi.MPI_Finalize()


if __name__ == "__main__":
    main()
