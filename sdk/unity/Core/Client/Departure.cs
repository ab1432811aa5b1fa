using System.Collections.Generic;
using System.Linq;
using Culvert.Engine;

namespace Culvert.Client
{
    /// <summary>Leaves a pipe behind all that was sent on it.</summary>
    internal static class Departure
    {
        // This keeps a leave from overtaking the last unreliable message, which travels apart from it.
        private const double LeaveDelay = 0.05;

        /// <summary>It ends once the pipe has closed, and throws if messages may have been lost.</summary>
        public static IEnumerable<double> Run(Membership membership, Coroutine reconnector)
        {
            var channel = membership.Channel;
            var written = channel?.Connection.Streams.Of(channel).Where(stream => stream.IsWritten).ToList() ?? new();
            written.ForEach(stream => stream.Close());
            membership.Leaving = true;
            while (channel is { Cause: null } && !written.TrueForAll(stream => stream.IsFlushed))
            {
                yield return Loop.Never;
            }

            CulvertException? unconfirmed = null;
            while (!IsFlushed(membership, ref unconfirmed))
            {
                yield return Loop.Never;
            }
            for (double at = membership.UnreliableSentAt + LeaveDelay; membership.Error == null && membership.Loop.Now < at;)
            {
                yield return at;
            }

            membership.LeaveIsDue = true;
            membership.Loop.Changed();
            if (membership.Channel == null && !membership.Reliable.AwaitsChannel)
            {
                reconnector.Abort(Membership.Left());
            }
            while (membership.Error == null)
            {
                yield return Loop.Never;
            }
            if ((membership.Error.Reason == Reasons.Left ? membership.Reliable.Cut ?? unconfirmed : membership.Error) is { } failure)
            {
                throw failure;
            }
        }

        private static bool IsFlushed(Membership membership, ref CulvertException? failure)
        {
            try
            {
                if (membership.Reliable.HasDelivered(membership.Reliable.Accepted))
                {
                    return true;
                }
                failure = membership.Error == null ? null : new(Reasons.MessagesLost, "the pipe closed before its last reliable messages were confirmed");
                return failure != null;
            }
            catch (CulvertException e)
            {
                // A relay that cannot resume confirms the leave itself, once it has passed the messages on.
                failure = e.Reason == Reasons.UnsupportedVersion ? null : e;
                return true;
            }
        }
    }
}
