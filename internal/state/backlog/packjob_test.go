package backlog

import "testing"

func TestOnlyALargeJobThatIsMostlyOfStreamsIsCold(t *testing.T) {
	const block = 100
	for _, c := range []struct {
		ofStreams, ofQueues int32
		cold                bool
	}{
		{8 * block, 0, true},
		{8*block - 1, 0, false},
		{20 * block, 19 * block, true},
		{20 * block, 20 * block, false},
		{0, 20 * block, false},
	} {
		job := PackJob{store: &Store{options: Options{BlockSize: block}}, parts: []part{
			{sources: []extentCopy{{planned: extent{weight: c.ofStreams, streamIndex: streamIndex{newest: 1}}}}},
			{sources: []extentCopy{{planned: extent{weight: c.ofQueues}}}},
		}}
		if job.isCold() != c.cold {
			t.Errorf("it is not so that %+v", c)
		}
	}
}
