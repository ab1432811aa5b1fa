using System;
using System.Collections.Generic;
using System.Threading;

namespace Culvert.Files
{
    /// <summary>Starts uploads together, so that they can share their data.</summary>
    internal sealed class Gate
    {
        // The longest that a receiver waits for others to answer their offers. After an outage their next tries are further apart.
        private const int GatherMilliseconds = 500, RegatherMilliseconds = 2500;

        private readonly HashSet<Arrival> expected = new();

        /// <summary>The tries to reach one member, which the gate expects from the start.</summary>
        internal sealed class Arrival : IDisposable
        {
            private readonly HashSet<Arrival> expected;
            private bool resuming;

            public Arrival(Gate gate)
            {
                expected = gate.expected;
                Expect(resuming: false);
            }

            public void Expect(bool resuming)
            {
                lock (expected)
                {
                    this.resuming = resuming;
                    expected.Add(this);
                }
            }

            /// <summary>Says that the upload is ready, or never will be.</summary>
            public void Arrive()
            {
                lock (expected)
                {
                    if (expected.Remove(this) && expected.Count == 0)
                    {
                        Monitor.PulseAll(expected);
                    }
                }
            }

            /// <summary>Blocks until all have arrived, or one that waits has run out of time.</summary>
            public void Wait()
            {
                lock (expected)
                {
                    if (expected.Count > 0 && !Monitor.Wait(expected, resuming ? RegatherMilliseconds : GatherMilliseconds))
                    {
                        Monitor.PulseAll(expected);
                    }
                }
            }

            public void Dispose() => Arrive();
        }
    }
}
