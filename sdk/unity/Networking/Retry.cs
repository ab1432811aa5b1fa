using System;

namespace Culvert.Networking
{
    /// <summary>Spaces the tries of something that keeps failing, and logs each cause once.</summary>
    internal sealed class Retry
    {
        private const double FirstPause = 1, MaxPause = 30;

        private readonly PipeSession session;

        public Retry(PipeSession session) => this.session = session;

        public CulvertException? Error { get; private set; }

        public int Failures { get; private set; }

        public bool IsDue => session.Now >= Due;

        private double Due { get; set; }

        public void Wait(double seconds) => Due = session.Now + seconds;

        public void Succeed() => (Error, Failures) = (null, 0);

        public CulvertException Fail(Exception e)
        {
            var error = PipeSession.Failure(e);
            if (error.Message != Error?.Message)
            {
                session.Log(error);
            }
            Wait(Math.Max(Math.Min(FirstPause * Math.Pow(2, Failures++), MaxPause), error.RetryAfter.TotalSeconds));
            return Error = error;
        }
    }
}
