package httpapi

import "strconv"

const (
	// maxSamples bounds the history of one figure in a reply.
	maxSamples = 1000
	// fittedSamples is about the most that a fitted span has.
	fittedSamples = 120
)

// A span is how much history a caller wants, and at what resolution, in milliseconds.
type span struct {
	age, step int64
	// fitted asks for all that there is within the age, from its first moment to its last, in steps that suit its length. step
	// is then the longest step allowed.
	fitted bool
}

var fittedSteps = []int64{samplePeriod, 10 * second, 30 * second, minute, 5 * minute, 10 * minute, 30 * minute}

func (r *request) readSpans() error {
	for g, name := range groupNames {
		ageText, stepText := r.query.Get(name+"_age"), r.query.Get(name+"_incr")
		if ageText == "" || stepText == "" {
			continue
		}
		age, ageErr := strconv.ParseUint(ageText, 10, 32)
		if stepText == "auto" && ageErr == nil {
			kept := min(int64(age)*second, retention[len(retention)-1].age)
			r.spans[g] = span{kept, stepAt(retention, kept), true}
			continue
		}
		step, stepErr := strconv.ParseUint(stepText, 10, 32)
		if ageErr != nil || stepErr != nil || step == 0 || age/step > maxSamples {
			return badRequest("%[1]s_age and %[1]s_incr must be whole seconds, and ask for at most %[2]d samples", name, maxSamples)
		}
		r.spans[g] = span{age: int64(age) * second, step: int64(step) * second}
	}
	return nil
}

// times returns the span's sample times, newest first, within a history that runs from begin to end. As in RabbitMQ they are
// whole multiples of the step, but a fitted span has both of its ends too.
func (s span) times(begin, end int64) (times []int64) {
	if !s.fitted {
		end -= end % s.step
		for time := end; time >= max(begin, end-s.age); time -= s.step {
			times = append(times, time)
		}
		return times
	}
	begin = max(begin, end-s.age)
	step := s.step
	for _, finer := range fittedSteps {
		if (end-begin)/finer <= fittedSamples {
			step = min(step, finer)
		}
	}
	for time := end; time > begin; time = (time - 1) / step * step {
		times = append(times, time)
	}
	return append(times, begin)
}
