"""The promises, checked on nothing but the objects that the cluster shows.

`Witness` is told of every change, in order. `at_rest` is for when all has settled. Neither uses any
of muster's code, so that no fault of muster's can vouch for itself.
"""

from tests.faults.promises.always import Witness
from tests.faults.promises.picture import KINDS, Broken, Picture, Promise
from tests.faults.promises.rest import at_rest

__all__ = ["KINDS", "Broken", "Picture", "Promise", "Witness", "at_rest"]
