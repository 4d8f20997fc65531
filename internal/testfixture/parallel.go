package testfixture

import (
	"flag"
	"runtime"
	"strconv"
)

// RaiseParallel lets at least n parallel tests run at a time, unless -parallel
// says otherwise. The default is the number of CPUs, which suits tests that
// compute; tests on a server mostly wait. Call it first in a TestMain.
func RaiseParallel(n int) {
	_ = flag.Set("test.parallel", strconv.Itoa(max(n, runtime.GOMAXPROCS(0)))) // The flag exists in every test binary.
}
