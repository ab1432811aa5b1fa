using Culvert.Networking;
using UnityEngine;

namespace Culvert.Unity
{
    /// <summary>A pipe that the object's owner hosts, with no relay. Other players must be able to reach the owner, and learn its address.</summary>
    [AddComponentMenu("Culvert/Direct Pipe")]
    public sealed class DirectPipe : NetworkPipe
    {
        [SerializeField]
        private DirectSettings settings = new();

        /// <summary>The inspector's values. All but the name may be changed until the owner listens.</summary>
        public DirectSettings Settings => settings;

        /// <inheritdoc/>
        protected override PlayerPipe AddTo(PipeSession session, IPlayerObject player) => session.Add(player, settings);
    }
}
