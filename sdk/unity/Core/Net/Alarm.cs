using System;
using System.Diagnostics;
using System.Threading;
using Culvert.Engine;

namespace Culvert.Net
{
    /// <summary>The clock of a loop, and what steps it when something is due. A timer would depend on the thread pool, which games fill.</summary>
    internal sealed class Alarm
    {
        private const double LongestWait = 60;

        private readonly Stopwatch clock = Stopwatch.StartNew();
        private double due = Loop.Never;
        private bool stopped;

        public double Now() => clock.Elapsed.TotalSeconds;

        public void Set(double at)
        {
            lock (clock)
            {
                if (at < due)
                {
                    due = at;
                    Monitor.Pulse(clock);
                }
            }
        }

        public void Stop()
        {
            lock (clock)
            {
                stopped = true;
                Monitor.Pulse(clock);
            }
        }

        /// <summary>Blocks until it is stopped.</summary>
        public void Run(Loop loop)
        {
            while (Wait())
            {
                loop.Enter().Dispose();
            }
        }

        private bool Wait()
        {
            lock (clock)
            {
                for (double left; !stopped && (left = due - Now()) > 0;)
                {
                    Monitor.Wait(clock, (int)Math.Ceiling(Math.Min(left, LongestWait) * 1000));
                }
                due = Loop.Never;
                return !stopped;
            }
        }
    }
}
