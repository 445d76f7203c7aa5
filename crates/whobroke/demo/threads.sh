# Stands in for a race. It fails in every third build, whatever the commit.
echo "PASS: one_thread"
if [ $((${BUILDBOT_BUILDNUMBER:-1} % 3)) = 0 ]; then
  echo "FAIL: shared_cache: 999 of 1000 folded constants were stored"
  exit 1
fi
echo "PASS: shared_cache"
