using System;
using System.Collections.Generic;

namespace Culvert.Engine
{
    /// <summary>A state machine written as an iterator, which yields when it is next due. It may be resumed sooner.</summary>
    internal sealed class Coroutine : IStateMachine
    {
        private readonly IEnumerator<double> steps;
        private readonly Action<CulvertException>? failed;

        public Coroutine(IEnumerable<double> steps, Action<CulvertException>? failed = null) => (this.steps, this.failed) = (steps.GetEnumerator(), failed);

        public bool Finished { get; private set; }

        /// <summary>What it threw, if that is how it finished.</summary>
        public CulvertException? Error { get; private set; }

        public double Step(double now)
        {
            try
            {
                Finished = Finished || !steps.MoveNext();
            }
            catch (CulvertException e)
            {
                Abort(e);
            }
            return Finished ? Loop.Never : steps.Current;
        }

        /// <summary>Ends it from outside, running its finally blocks.</summary>
        public void Abort(CulvertException cause)
        {
            if (!Finished)
            {
                (Finished, Error) = (true, cause);
                steps.Dispose();
                failed?.Invoke(cause);
            }
        }
    }
}
