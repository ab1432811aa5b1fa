using System;

namespace Culvert
{
    /// <summary>A refusal or a close: a reason for programs, and a message that tells people the cure.</summary>
    public sealed class CulvertException : Exception
    {
        /// <summary>Makes an error with one of the <see cref="Reasons"/>.</summary>
        public CulvertException(string reason, string detail = "", Exception? inner = null)
            : base(string.IsNullOrEmpty(detail) ? reason : $"{reason}: {detail}", inner)
        {
            Reason = reason;
            Detail = detail;
        }

        /// <summary>One of the <see cref="Reasons"/>, or a newer one from a server.</summary>
        public string Reason { get; }

        /// <summary>The message without the reason.</summary>
        public string Detail { get; }

        /// <summary>Whether the other end said so.</summary>
        public bool Remote { get; internal set; }

        /// <summary>Whether trying again may work, no sooner than <see cref="RetryAfter"/>.</summary>
        public bool Temporary { get; internal set; }

        /// <summary>How long the server asked to be left alone.</summary>
        public TimeSpan RetryAfter { get; internal set; }

        /// <summary>The HTTP status of a broker's refusal, or 0.</summary>
        public int Status { get; internal set; }

        /// <summary>Whether it ends a pipe wherever it comes from, since no ticket will change it.</summary>
        internal bool Final => Reason is Reasons.Left or Reasons.Replaced or Reasons.Kicked or Reasons.MatchEnded
            or Reasons.TooLarge or Reasons.Protocol or Reasons.UnsupportedVersion or Reasons.TicketInvalid;

        /// <summary>One cause may fail many calls, and each throw needs a stack trace of its own.</summary>
        internal CulvertException Copy() =>
            new(Reason, Detail, InnerException) { Remote = Remote, Temporary = Temporary, RetryAfter = RetryAfter, Status = Status };

        internal static CulvertException Protocol(string detail) => new(Reasons.Protocol, detail);

        internal static CulvertException Passing(string reason, string detail, Exception? inner = null) =>
            new(reason, detail, inner) { Temporary = true };
    }
}
